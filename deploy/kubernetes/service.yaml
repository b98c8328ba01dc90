apiVersion: v1
kind: Service
metadata:
  name: filterd
spec:
  selector: {app.kubernetes.io/name: filterd, app.kubernetes.io/component: scanner}
  ports:
    - {name: milter, port: 10027, targetPort: milter}
    - {name: http, port: 8025, targetPort: http}
