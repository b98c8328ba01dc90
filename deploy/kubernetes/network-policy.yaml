apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: filterd
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: filterd}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: postfix}
      ports: [{port: 10027}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: dovecot}
      ports: [{port: 8025}]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: postfix}
      ports: [{port: 10026}]
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: postgresql}
      ports: [{port: 5432}]
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
