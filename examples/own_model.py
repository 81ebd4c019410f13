"""Your own PyTorch model, trained by five participants in two areas, then audited."""

import torch
from sklearn.datasets import load_digits

import fedtrail

images, digits = map(torch.tensor, load_digits(return_X_y=True))
test, *shares = zip((images.float() / 16).chunk(6), digits.chunk(6), strict=True)


def train(model, data):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
    for batch in torch.randperm(len(data[0])).repeat(3).split(32):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(data[0][batch]), data[1][batch]).backward()
        optimiser.step()


def accuracy(model):
    return (model(test[0]).argmax(1) == test[1]).float().mean().item()


model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
areas = {"north": shares[:3], "south": shares[3:]}
run = fedtrail.simulate(model, areas, train, accuracy, rounds=8, out="run")
print(f"accuracy {accuracy(run.model):.2f}, audit {run.audit().verdict}")
