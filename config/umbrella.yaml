# Try it: streamfilter send sensors/guard/umbrella true
broker: mqtt://localhost:1883
filters:
  weather:
    model: models/umbrella.yaml
    inputs:
      - topic: sensors/{entity}/umbrella
        sensor: umbrella
    predict: [1, 10]
