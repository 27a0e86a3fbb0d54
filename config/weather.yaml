# Try it: streamfilter send sensors/town/sky rainy
broker: mqtt://localhost:1883
filters:
  forecast:
    model: models/weather.yaml
    inputs:
      - topic: sensors/{entity}/sky
        sensor: sky
    predict: [1, 2, 50]
