apiVersion: batch/v1
kind: CronJob
metadata:
  name: filterd-train
spec:
  schedule: "30 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: train}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10025
            runAsGroup: 10025
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: filterd
              image: filterd
              args: [train, --spam, /mail/spam, --ham, /mail/ham]
              resources:
                requests: {cpu: "2", memory: 2Gi}
                limits: {memory: 6Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/filterd, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: mail, mountPath: /mail, readOnly: true}
          volumes:
            - {name: config, secret: {secretName: filterd}}
            - {name: tmp, emptyDir: {}}
            - {name: mail, persistentVolumeClaim: {claimName: filterd-training-mail, readOnly: true}}
