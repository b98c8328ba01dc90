apiVersion: batch/v1
kind: CronJob
metadata:
  name: filterd-expire
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: expire}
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
              args: [quarantine, expire]
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/filterd, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: config, secret: {secretName: filterd}}
            - {name: tmp, emptyDir: {}}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: filterd-digest
spec:
  schedule: "0 7 * * *"
  # It sends mail to your users, so it is suspended until you enable it.
  suspend: true
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: digest}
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
              args: [quarantine, digest]
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {memory: 512Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: config, mountPath: /etc/filterd, readOnly: true}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: config, secret: {secretName: filterd}}
            - {name: tmp, emptyDir: {}}
