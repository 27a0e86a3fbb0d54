http: 0.0.0.0:9464
kafka:
  servers: kafka:9092
  input: mqtt-in
  output: mqtt-out
  state: /data/state
filters:
  weather:
    model:
      states: [rain, dry]
      transitions: [[0.7, 0.3], [0.3, 0.7]]
      sensors:
        umbrella: {type: boolean, p: {rain: 0.9, dry: 0.2}}
    inputs:
      - topic: sensors/{entity}/umbrella
        sensor: umbrella
