apiVersion: v1
kind: Namespace
metadata:
  name: fedid
  labels: {fedid/party: agency}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: fedid
spec:
  uris: ["spiffe://fedid/node/AGENCY"]
  dnsNames: [AGENCY.node.fedid]
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: client
spec:
  uris: ["spiffe://fedid/client/AGENCY"]
---
apiVersion: v1
kind: Service
metadata:
  name: fedid
spec:
  ports:
    - {name: https, port: 7443, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fedid
spec:
  template:
    spec:
      containers:
        - name: fedid
          image: fedid-agency
          args: [serve, agency]
          ports:
            - {name: https, containerPort: 7443}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {cpu: "2", memory: 3Gi}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models}
