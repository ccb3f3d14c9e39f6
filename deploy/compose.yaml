name: signaldesk

services:
  desk:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    environment:
      # A published port cannot reach the container's own loopback, so the viewer needs its token.
      SIGNALDESK_WEB_HOST: 0.0.0.0
      SIGNALDESK_WEB_PORT: "60050"
      SIGNALDESK_WEB_TOKEN: ${SIGNALDESK_WEB_TOKEN:?put a long random value in deploy/.env, as docs/reference/install.md shows}
    ports:
      - "127.0.0.1:60050:60050"
    volumes:
      - home:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: local

volumes:
  home:
