apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: {app.kubernetes.io/name: console}
  ports:
    - {name: https, port: 443, targetPort: https, appProtocol: https}
---
# The label fedid/client lets the console reach its node. This adds the staff's browsers and the provider.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: console
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: console}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 8443
  egress:
    - ports:
        - port: 443
