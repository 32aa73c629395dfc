"""Small ReLU networks, their gradients and Adam, compiled by numba.

At these sizes torch spends most of an update on its overhead for each call. All arrays are float32, and a batch is
(features, batch), so that every inner loop runs along the batch.
"""

from typing import NamedTuple

import numba
import numpy as np

LAYER_NORM_EPS = 1e-5  # torch's
TANH_LIMIT = 8.0  # beyond this, tanh is within 3e-7 of 1
VANISHING = 1e-30  # a dead unit's moments would decay to subnormal numbers, with which a processor is very slow

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_compiled = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})
_ZERO, _ONE = np.float32(0), np.float32(1)


class Network(NamedTuple):
    """An MLP with a linear output layer. The arrays share their memory with torch's parameters."""

    weights: tuple[np.ndarray, ...]  # (outputs, inputs) for each layer
    biases: tuple[np.ndarray, ...]
    is_normalised: bool  # a LayerNorm with no parameters comes before each ReLU


class Adam(NamedTuple):
    """Each tuple has a flat array for each parameter, in torch's order: a layer's weights, then its biases."""

    parameters: tuple[np.ndarray, ...]
    steps: tuple[np.ndarray, ...]  # each holds one number
    means: tuple[np.ndarray, ...]
    squares: tuple[np.ndarray, ...]
    learning_rate: float
    beta1: float
    beta2: float
    eps: float
    weight_decay: float


@_compiled
def _forward(network: Network, inputs: np.ndarray) -> tuple[list, list, list]:
    """Return each layer's inputs followed by the outputs, and each hidden layer's pre-activations and their gains."""
    activations, before_relu, gains = [inputs], [inputs][:0], [network.biases[0]][:0]
    for layer in range(len(network.weights)):
        values, biases = network.weights[layer] @ activations[layer], network.biases[layer]
        for unit in range(values.shape[0]):
            for sample in range(values.shape[1]):
                values[unit, sample] += biases[unit]
        if layer < len(network.weights) - 1:
            if network.is_normalised:
                gains.append(_normalise(values))
            before_relu.append(values)
            values = _where_positive(values, values)
        activations.append(values)
    return activations, before_relu, gains


@_compiled
def _backward(network: Network, before_relu: list, gains: list, gradient: np.ndarray) -> list:
    """From the gradient of the outputs, return that of each linear layer's outputs, the first layer's first."""
    gradients = [gradient]
    for layer in range(len(network.weights) - 1, 0, -1):
        gradient = _where_positive(before_relu[layer - 1], network.weights[layer].T @ gradient)
        if network.is_normalised:
            _normalise_backward(gradient, before_relu[layer - 1], gains[layer - 1])
        gradients.insert(0, gradient)
    return gradients


@_compiled
def _where_positive(signs: np.ndarray, values: np.ndarray) -> np.ndarray:
    kept = np.empty_like(values)
    for unit in range(values.shape[0]):
        for sample in range(values.shape[1]):
            value = values[unit, sample]
            kept[unit, sample] = _ZERO if signs[unit, sample] <= 0 else value
    return kept


@_compiled
def _normalise(values: np.ndarray) -> np.ndarray:
    """LayerNorm in place. Returns each sample's gain: 1 / its standard deviation."""
    n_units, n_samples = values.shape
    means, gains, share = np.zeros(n_samples, np.float32), np.zeros(n_samples, np.float32), np.float32(1 / n_units)
    for unit in range(n_units):
        for sample in range(n_samples):
            means[sample] += share * values[unit, sample]
    for unit in range(n_units):
        for sample in range(n_samples):
            values[unit, sample] -= means[sample]
            gains[sample] += share * values[unit, sample] * values[unit, sample]
    for sample in range(n_samples):
        gains[sample] = _ONE / np.sqrt(gains[sample] + np.float32(LAYER_NORM_EPS))
    for unit in range(n_units):
        for sample in range(n_samples):
            values[unit, sample] *= gains[sample]
    return gains


@_compiled
def _normalise_backward(gradient: np.ndarray, normalised: np.ndarray, gains: np.ndarray) -> None:
    """Turn the gradient of LayerNorm's outputs into that of its inputs, in place."""
    n_units, n_samples = gradient.shape
    means, along, share = np.zeros(n_samples, np.float32), np.zeros(n_samples, np.float32), np.float32(1 / n_units)
    for unit in range(n_units):
        for sample in range(n_samples):
            means[sample] += share * gradient[unit, sample]
            along[sample] += share * gradient[unit, sample] * normalised[unit, sample]
    for unit in range(n_units):
        for sample in range(n_samples):
            centred = gradient[unit, sample] - means[sample] - along[sample] * normalised[unit, sample]
            gradient[unit, sample] = gains[sample] * centred


@_compiled
def _descend(adam: Adam, activations: list, gradients: list) -> None:
    for layer in range(len(gradients)):
        gradient = gradients[layer]
        _adam_step(adam, 2 * layer, (gradient @ activations[layer].T).ravel())
        _adam_step(adam, 2 * layer + 1, gradient @ np.ones(gradient.shape[1], np.float32))


@_compiled
def _adam_step(adam: Adam, index: int, gradients: np.ndarray) -> None:
    values, means, squares = adam.parameters[index], adam.means[index], adam.squares[index]
    adam.steps[index][0] += 1
    step = np.float64(adam.steps[index][0])
    rate, unbias = np.float32(adam.learning_rate / (1 - adam.beta1**step)), np.float32(1 / (1 - adam.beta2**step))
    new1, new2 = np.float32(1 - adam.beta1), np.float32(1 - adam.beta2)
    eps, decay, vanishing = np.float32(adam.eps), np.float32(adam.weight_decay), np.float32(VANISHING)
    for at in range(len(values)):
        gradient = gradients[at] + decay * values[at]
        mean = means[at] + new1 * (gradient - means[at])
        square = squares[at] + new2 * (gradient * gradient - squares[at])
        means[at] = _ZERO if abs(mean) < vanishing else mean
        squares[at] = _ZERO if square < vanishing else square
        values[at] -= rate * mean / (np.sqrt(square * unbias) + eps)


@_compiled
def _tanh(values: np.ndarray) -> np.ndarray:
    """Lambert's continued fraction, which is within 2e-6 of tanh. Unlike the C library's function, it vectorises."""
    squashed = np.empty_like(values)
    for unit in range(values.shape[0]):
        for sample in range(values.shape[1]):
            x: float = np.float64(values[unit, sample])
            x = TANH_LIMIT if x > TANH_LIMIT else -TANH_LIMIT if x < -TANH_LIMIT else x
            numerator, denominator = 29.0, 1.0
            for odd in range(27, 0, -2):
                numerator, denominator = odd * numerator + x * x * denominator, numerator
            squashed[unit, sample] = x * denominator / numerator
    return squashed


@_compiled
def _stacked(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    both = np.empty((len(upper) + len(lower), upper.shape[1]), np.float32)
    for row in range(len(both)):
        source = upper[row] if row < len(upper) else lower[row - len(upper)]
        for sample in range(len(source)):
            both[row, sample] = source[sample]
    return both


@_compiled
def value_of_actor(actor: Network, critic: Network, features: np.ndarray) -> np.ndarray:
    """The critic's outputs for the actor's actions, (batch,)."""
    actions = _tanh(_forward(actor, features)[0][-1])
    return _forward(critic, _stacked(features, actions))[0][-1][0]


@_compiled
def critic_step(
    critic: Network, adam: Adam, features: np.ndarray, actions: np.ndarray, targets: np.ndarray, scale: float
) -> float:
    """Descend the mean of (scale * the critic's output - target)^2, and return that loss."""
    activations, before_relu, gains = _forward(critic, _stacked(features, actions))
    gradient, loss = np.empty_like(activations[-1]), 0.0
    for sample in range(len(targets)):
        error = scale * activations[-1][0, sample] - targets[sample]
        gradient[0, sample] = 2 * scale * error / len(targets)
        loss += error * error / len(targets)
    _descend(adam, activations, _backward(critic, before_relu, gains, gradient))
    return loss


@_compiled
def actor_step(
    actor: Network, adam: Adam, critic: Network, features: np.ndarray, scale: float, penalty: float
) -> float:
    """Descend penalty * the mean squared output before tanh - scale * the critic's mean output, and return that."""
    activations, before_relu, gains = _forward(actor, features)
    pre_tanh = activations[-1]
    actions, n_samples = _tanh(pre_tanh), features.shape[1]
    judged, critic_before_relu, critic_gains = _forward(critic, _stacked(features, actions))
    slopes = np.full((1, n_samples), -scale / n_samples, np.float32)
    gradient = (critic.weights[0].T @ _backward(critic, critic_before_relu, critic_gains, slopes)[0])[len(features) :]
    loss = 0.0
    for sample in range(n_samples):
        loss += slopes[0, sample] * judged[-1][0, sample]
    for unit in range(len(actions)):
        for sample in range(n_samples):
            pull = penalty * pre_tanh[unit, sample] / actions.size
            gradient[unit, sample] = gradient[unit, sample] * (1 - actions[unit, sample] ** 2) + 2 * pull
            loss += pull * pre_tanh[unit, sample]
    _descend(adam, activations, _backward(actor, before_relu, gains, gradient))
    return loss
