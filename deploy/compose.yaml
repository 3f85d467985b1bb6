# Runs a folder made by `fedid init DIR`, with its default agencies and ports, on one host.
# Each container sees only its own party's subfolder.
name: fedid

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile

x-environment: &environment
  FEDID_LISTEN: 0.0.0.0:7300
  FEDID_HEALTH_LISTEN: 127.0.0.1:7301

x-bundle: &bundle ${FEDERATION:?Set it to the absolute path of the federation's folder}/bundle:/federation/bundle:ro

x-party: &party
  user: ${OWNER:?Set it to the UID:GID that owns the federation's folder}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 35s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7301/readyz')"]
    interval: 5s
    start_period: 10m

x-agency: &agency
  <<: *party
  image: fedid-agency
  build: {<<: *build, target: agency}
  command: [serve, agency, --config, /federation/party/config.toml]
  environment:
    <<: *environment
    FEDID_HTTP_LISTEN: 0.0.0.0:7443
    FEDID_AUTHORITY: authority:7300
    FEDID_MATCHER: matcher:7300
    FEDID_MODEL_DIR: /models

x-models: &models ${FEDID_MODEL_DIR:-~/.cache/fedid/models}:/models:ro

services:
  authority:
    <<: *party
    image: fedid-authority
    build: {<<: *build, target: authority}
    command: [serve, authority, --config, /federation/party/config.toml]
    environment: *environment
    volumes: ["${FEDERATION}/authority:/federation/party", *bundle]
    ports: ["127.0.0.1:7300:7300"]
  matcher:
    <<: *party
    image: fedid-matcher
    build: {<<: *build, target: matcher}
    command: [serve, matcher, --config, /federation/party/config.toml]
    environment:
      <<: *environment
      FEDID_AUTHORITY: authority:7300
    volumes: ["${FEDERATION}/matcher:/federation/party"]
  dmv:
    <<: *agency
    volumes: ["${FEDERATION}/dmv:/federation/party", *bundle, *models]
    ports: ["127.0.0.1:7304:7300", "127.0.0.1:7310:7443"]
  bank:
    <<: *agency
    volumes: ["${FEDERATION}/bank:/federation/party", *bundle, *models]
    ports: ["127.0.0.1:7306:7300", "127.0.0.1:7311:7443"]
  passport:
    <<: *agency
    volumes: ["${FEDERATION}/passport:/federation/party", *bundle, *models]
    ports: ["127.0.0.1:7308:7300", "127.0.0.1:7312:7443"]
