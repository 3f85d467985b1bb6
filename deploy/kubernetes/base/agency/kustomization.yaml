# An overlay sets the namespace to fedid-agency-NAME, and lists ./name among its transformers.
resources:
  - ../party
  - ../client
  - network.yaml
  - models.yaml
components:
  - ../root-secret
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - FEDID_HTTP_LISTEN=0.0.0.0:7443
      - FEDID_AUTHORITY=fedid.fedid-authority.svc:7300
      - FEDID_MATCHER=fedid.fedid-matcher.svc:7300
      - FEDID_BUNDLE=/bundles/sface
      - FEDID_MODEL_DIR=/models
patches:
  - path: party.yaml
