policy: [marking, deletion, ego]
hops: [2, 3]
