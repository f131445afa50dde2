name: boundwise

x-boundwise: &boundwise
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  api:
    <<: *boundwise
    # --no-auth is safe only while the port is published on loopback. Keys, if set, are enforced all the same.
    command: [serve, --host, 0.0.0.0, --no-worker, --no-auth]
    ports: ["127.0.0.1:8000:8000"]
    environment: [BOUNDWISE_ADMIN_KEYS, BOUNDWISE_PREDICT_KEYS, BOUNDWISE_DEMO]
    volumes: ["data:/data"]

  worker:
    <<: *boundwise
    command: [worker]
    healthcheck: { disable: true } # it has no port; the API's /readyz lists live workers
    volumes: ["data:/data"]

volumes:
  data:
