radius: [2, 1, 3]
feature_share: {low: 0.02, high: 0.3, log: true}
min_leaf: [1, 2, 3]
