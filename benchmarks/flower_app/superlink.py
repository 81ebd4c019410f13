"""The rounds as a Flower App, for SuperLink and its SuperNodes."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from noise import add_noise, zeros

client = ClientApp()
server = ServerApp()


@client.train()
def train(message, context):
    layers = message.content["arrays"].to_numpy_ndarrays()
    seed = context.node_id, message.content["config"]["server-round"]
    arrays = ArrayRecord(add_noise(layers, seed, context.run_config["marks"]))
    content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})})
    return Message(content, reply_to=message)


@server.main()
def main(grid, context):
    config = context.run_config
    everyone = config["participants"]
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=everyone, min_available_nodes=everyone)
    strategy.start(grid, ArrayRecord(zeros(config["parameters"])), num_rounds=config["rounds"])
