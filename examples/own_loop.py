"""Train DAG-MLP in a plain torch loop. Run it with `python examples/own_loop.py`."""

import torch

import ntbench

DEPTH = 6
TRAIN_SIZE = 120
BATCH_SIZE = 32
EPOCHS = 50

torch.manual_seed(0)
data = ntbench.load_dataset("CSL")
dag = ntbench.build_dag(data, depth=DEPTH, k=0)
train_indices, test_indices = torch.randperm(len(data)).split(TRAIN_SIZE)
targets = torch.tensor(data.targets)

encoding = ntbench.Encoding.fit(data, train_indices)
model = ntbench.DagMLP(encoding, outputs=len(data.classes), depth=DEPTH, pooling="mean")
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
for _ in range(EPOCHS):
    shuffled_indices = train_indices[torch.randperm(len(train_indices))]
    for batch_indices in shuffled_indices.split(BATCH_SIZE):
        logits = model(dag.heterograph(batch_indices))
        loss = torch.nn.functional.cross_entropy(logits, targets[batch_indices])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

model.eval()
predictions = model(dag.heterograph(test_indices)).argmax(dim=1)
accuracy = (predictions == targets[test_indices]).float().mean()
print(f"Test accuracy: {accuracy:.2f}")
