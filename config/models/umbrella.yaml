# Is it raining? All you see is whether people carry umbrellas. Each message is one day.
states: [rain, dry]
initial: {rain: 0.5, dry: 0.5}
transitions:
  rain: {rain: 0.7, dry: 0.3}
  dry: {rain: 0.3, dry: 0.7}
sensors:
  umbrella: {type: boolean, p: {rain: 0.9, dry: 0.2}}
