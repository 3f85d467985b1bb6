apiVersion: v1
kind: Service
metadata:
  name: fedid
spec:
  selector: {app.kubernetes.io/name: fedid}
  # A party has one pod. While it isn't ready, callers should still reach it, and get an error that names
  # the cause. `fedid status` needs it too.
  publishNotReadyAddresses: true
  ports:
    - {name: grpc, port: 7300, targetPort: grpc}
