hops: [2, 3]
inner: [1, 2]
