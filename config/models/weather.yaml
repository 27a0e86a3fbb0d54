# A plain Markov chain: today's weather is seen directly, and the model forecasts from it.
states: [sunny, rainy]
transitions:
  sunny: {sunny: 0.9, rainy: 0.1}
  rainy: {sunny: 0.5, rainy: 0.5}
sensors:
  sky: {type: state}
