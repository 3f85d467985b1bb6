# An overlay adds the ConfigMap "policy".
resources:
  - ../party
  - ../client
  - network.yaml
components:
  - ../root-secret
configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - FEDID_POLICY=/etc/fedid/policy/policy.toml
      - FEDID_RULES=/bundles/sface/rules.json
patches:
  - path: party.yaml
