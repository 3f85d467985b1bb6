# What every party has. A party has a namespace to itself, so its objects are all called "fedid".
resources:
  - namespace.yaml
  - statefulset.yaml
  - service.yaml
  - certificate.yaml
  - network.yaml
configMapGenerator:
  - name: settings
    literals:
      - FEDID_LISTEN=0.0.0.0:7300
      - FEDID_HEALTH_LISTEN=0.0.0.0:7301
      - FEDID_TLS=/etc/fedid/tls
      # A subfolder, because a restore keeps the authority's replaced audit log beside it.
      - FEDID_DATA=/var/lib/fedid/data
