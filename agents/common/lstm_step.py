"""An LSTM step that can be exported. torch exports `nn.LSTM` itself for one batch size only."""

import torch as th
from torch import Tensor, nn


def lstm_step(lstm: nn.LSTM, features: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The output and the next states. `features` are (batch, inputs), and states (batch, layers, size)."""
    hiddens, cells = [], []
    for layer, (weights, recurrent_weights, *biases) in enumerate(lstm.all_weights):
        gates = features @ weights.T + hidden[:, layer] @ recurrent_weights.T + sum(biases)
        input_gate, forget_gate, candidate, output_gate = gates.split(lstm.hidden_size, dim=1)
        cells.append(forget_gate.sigmoid() * cell[:, layer] + input_gate.sigmoid() * candidate.tanh())
        features = output_gate.sigmoid() * cells[-1].tanh()
        hiddens.append(features)
    return features, th.stack(hiddens, dim=1), th.stack(cells, dim=1)
