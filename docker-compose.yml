# A development chain, Kubo, and one member for each role. docs/containers.md has the steps.
name: fedtrail

x-image: &image
  image: fedtrail:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-token: &token
  FEDTRAIL_IPFS_TOKEN: ${FEDTRAIL_IPFS_TOKEN:?Set it to 16 or more random letters and digits}

x-timing: &timing
  interval: 15s
  timeout: 20s
  start_period: 60s

x-member: &member
  <<: *image
  environment:
    <<: *token
    FEDTRAIL_IPFS: http://ipfs:5001
    FEDTRAIL_PASSWORD: ${FEDTRAIL_PASSWORD?Set it to a password for the keys}
  depends_on:
    chain: { condition: service_healthy }
    ipfs: { condition: service_healthy }

x-role: &role
  <<: *member
  restart: unless-stopped
  healthcheck:
    <<: *timing
    test: [CMD, fedtrail, doctor, chain, ipfs, member]

services:
  chain:
    <<: *image
    # Only this service builds the image: two builds of one tag collide.
    build: .
    command: serve chain --host 0.0.0.0 --port 8545
    restart: unless-stopped
    # Whoever reaches this port can rewrite the chain, so it stays on loopback.
    ports: ["127.0.0.1:8545:8545"]
    volumes: ["chain:/state"]
    healthcheck:
      <<: *timing
      test: [CMD, fedtrail, doctor, chain]

  ipfs:
    <<: *image
    command: serve ipfs --host 0.0.0.0 --port 5001
    restart: unless-stopped
    environment: *token
    ports: ["127.0.0.1:5001:5001"]
    volumes: ["ipfs:/state"]
    healthcheck:
      <<: *timing
      test: [CMD, fedtrail, doctor, ipfs]

  # It only runs commands, so `up` leaves it out.
  operator:
    <<: *member
    profiles: [commands]
    volumes: ["operator:/state", "exchange:/exchange"]

  issuer:
    <<: *role
    command: run issuer ${ISSUER_OPTIONS---data /files/tracks.csv}
    volumes: ["issuer:/state", "exchange:/exchange", "./members/issuer:/files:ro"]

  global-server:
    <<: *role
    command: run global-server
    volumes: ["global-server:/state", "exchange:/exchange"]

  area-server:
    <<: *role
    command: run area-server
    volumes: ["area-server:/state", "exchange:/exchange"]

  participant:
    <<: *role
    command: run participant ${PARTICIPANT_OPTIONS---data /files/tracks.csv}
    volumes: ["participant:/state", "exchange:/exchange", "./members/participant:/files:ro"]

  auditor:
    <<: *role
    command: run auditor
    volumes: ["auditor:/state", "exchange:/exchange"]

# Each member's key is in its own volume. `exchange` carries the deployment file and the requests.
volumes:
  chain:
  ipfs:
  exchange:
  operator:
  issuer:
  global-server:
  area-server:
  participant:
  auditor:
