# Traefik's dynamic configuration for replicas of weft-serve. See docs/deployment.md.
http:
  routers:
    weft-grpc:
      rule: PathPrefix(`/inference.GRPCInferenceService/`)
      service: weft-grpc
      middlewares: [retry]
    weft-http:
      rule: PathPrefix(`/v2`)
      service: weft-http
      middlewares: [retry]

  middlewares:
    # A request that could not be sent to one replica goes to another. Until a health check fails,
    # each attempt may pick the dead one again, so a few attempts are not enough.
    retry:
      retry:
        attempts: 40

  services:
    weft-http:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8010
          - url: http://127.0.0.1:8020
        healthCheck:
          path: /v2/health/ready
          interval: 1s
    weft-grpc:
      loadBalancer:
        servers:
          - url: h2c://127.0.0.1:8011
          - url: h2c://127.0.0.1:8021
        healthCheck:
          mode: grpc
          interval: 1s
