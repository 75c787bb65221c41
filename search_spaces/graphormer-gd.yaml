heads: [4, 8]
lr: {low: 1.0e-4, high: 3.0e-3, log: true}
