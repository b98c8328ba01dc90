apiVersion: apps/v1
kind: Deployment
metadata:
  name: filterd
spec:
  # The autoscaler sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: scanner}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: scanner}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause container then reaps the attachment subprocess of a worker that was killed.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10025
        runAsGroup: 10025
        seccompProfile: {type: RuntimeDefault}
      # The preStop sleep, plus limits.drain_seconds, plus 3 s to flush the store.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: scanner}
      containers:
        - name: filterd
          image: filterd
          args: [serve]
          ports:
            - {name: milter, containerPort: 10027}
            - {name: http, containerPort: 8025}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Slower than filterd's own replacement of a hung worker.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 4
          lifecycle:
            # New connections still arrive until every node has removed the pod from its endpoints.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: "1", memory: 256Mi}
            # The daemon, and two attachment subprocesses at their limit of 512 MB each.
            limits: {memory: 2Gi}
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
