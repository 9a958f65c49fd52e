# Put burnbot.yaml and any spec files in ./config, and the secrets in .env.
services:
  burnbot:
    build: .
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 20s
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ./config:/etc/burnbot:ro
      - data:/data
    tmpfs:
      - /tmp
    env_file:
      - path: .env
        required: false
    environment:
      BURNBOT_TOKEN: ${BURNBOT_TOKEN:?set it to a long random string}

volumes:
  data:
