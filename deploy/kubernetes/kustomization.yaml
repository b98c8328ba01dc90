apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mail
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
  - train.yaml
  - housekeeping.yaml
# A Secret, since it has the database's password. Its name follows its content, so a change restarts the pods.
secretGenerator:
  - name: filterd
    files: [filterd.yaml]
images:
  - name: filterd
    newName: registry.example.org/filterd
    newTag: 0.2.0
