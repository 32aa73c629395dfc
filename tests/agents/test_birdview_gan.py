"""The parts of the birdview GAN."""

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import ConvertCallback

import manege
from manege.agents.methods.curriculum.inheritance import reinitialise_networks
from manege.agents.tasks.driving.losses import adversarial_loss, critic_loss, l1_loss, overlap_counts
from manege.agents.tasks.driving.networks import Generator, InstanceNorm, PatchCritic
from manege.agents.tasks.driving.policy import GENERATED, as_pixels
from manege.agents.tasks.driving.projection import GroundProjection
from manege.envs.driving.embedded.cameras.appearance import Material

EVERYTHING = ["birdview", "cameras", "cmd", "state", "traj", "traj_plot"]


def test_the_losses_by_hand():
    assert critic_loss(th.tensor([1.0, 0.0]), th.tensor([0.5, -1.0])).item() == (0.5 + 0.625) / 2
    assert adversarial_loss(th.tensor([0.5, 2.0])).item() == 0.625
    output = th.tensor([0.5, 3.0, -3.0, -3.0], requires_grad=True)
    loss = l1_loss(output, th.tensor([0.0, 1.0, -1.0, 1.0]))
    loss.backward()
    assert loss.item() == 2.5 / 4 and output.grad.tolist() == [0.25, 0, 0, -0.25]


def test_overlap_counts_what_is_nearer_to_drawn_than_to_blank():
    true = th.tensor([[255, 255, 0, 0], [255, 0, 0, 0], [120, 255, 0, 0]], dtype=th.uint8).view(1, 3, 2, 2)
    generated = th.tensor([[200, 100, 130, 0], [255, 0, 0, 20], [70, 50, 0, 0]], dtype=th.uint8).view(1, 3, 2, 2)
    counts = {name: values.tolist() for name, values in overlap_counts(generated, true).items()}
    assert counts == {"road_iou": [[1, 3]], "route_iou": [[1, 1]], "marks_iou": [[1, 2]]}
    assert as_pixels(th.arange(256) / 127.5 - 1).tolist() == list(range(256))


def test_instance_norm_is_torchs():
    images, norm = th.randn(3, 4, 5, 6) * 3 + 1, InstanceNorm(4)
    weight, bias = (th.nn.init.normal_(values).flatten() for values in norm.parameters())
    th.testing.assert_close(norm(images), th.nn.functional.instance_norm(images, weight=weight, bias=bias))


def test_laid_onto_the_ground_the_cameras_show_the_road_where_the_birdview_has_it():
    venv = manege.make_vec_env(
        "carla", 16, seed=0, town="train-0", observations=EVERYTHING, camera_width=256, camera_height=144
    )
    venv.reset()
    looks = venv.unwrapped.simulator.world.rig.looks
    looks.palette[:] = looks.floor[:] = looks.sun[:] = 0
    looks.palette[:, [Material.ASPHALT, Material.SHOULDER, Material.WHITE_PAINT, Material.YELLOW_PAINT]] = 255
    looks.ambient[:], looks.visibility_m[:] = 1, 1e12
    observations = venv.step(np.zeros((16, 2)))[0]
    ground = GroundProjection(144, 256, 48)(th.as_tensor(observations["cameras"]))
    assert not ground[:, :, 37:].any()  # beside and behind the cameras
    seen, true = (ground.mean(dim=1) > 0)[:, 12:33].numpy(), observations["birdview"][:, 0, 12:33] > 0
    assert (seen & true).sum() / (seen | true).sum() > 0.9


def test_the_published_sizes_fit_together():
    env = manege.make_env(
        "carla", town="train-0", observations=EVERYTHING, birdview_size=192, camera_width=256, camera_height=144
    )
    generator = Generator(env.observation_space, (64, 128, 256, 256), "stretch", dropout=0.5)
    condition = generator.condition({key: th.as_tensor(part)[None] for key, part in env.reset(seed=0)[0].items()})
    critic = PatchCritic(generator.layout, (64, 128, 256, 256))
    with th.no_grad():
        output = generator(condition)
        assert (condition.image.shape, condition.vector.shape, output.shape) == (
            (1, 10, 192, 192),
            (1, 16),
            (1, 3, 192, 192),
        )
        assert critic(critic.encode(condition), output).shape == (1, 1, 12, 12)


@pytest.fixture
def model():
    venv = manege.make_vec_env("carla", 4, seed=0, town="train-0", observations=EVERYTHING)
    options = {"features_extractor_kwargs": {"cnn_output_dim": 8}, "generator": {"widths": [4, 4], "dropout": 0.5}}
    return manege.PPO(manege.CameraPolicy, venv, n_steps=8, batch_size=32, n_epochs=1, policy_kwargs=options, seed=0)


def weights(module):
    return th.cat([values.detach().flatten() for values in module.parameters()])


def test_the_generator_learns_from_rollouts_until_it_is_frozen_and_never_from_the_policy(model):
    gan, history = manege.BirdviewGAN(model, None, until=64, anneal=False), []
    for _ in range(5):
        history.append([weights(part) for part in (model.policy.generator, gan.critic, model.policy.action_net)])
        model.learn(32, callback=gan, reset_num_timesteps=False)
    changed = [[not th.equal(*pair) for pair in zip(*history[k : k + 2])] for k in range(4)]
    assert changed == [[True, True, True]] * 2 + [[False, False, True]] * 2
    assert all(values.grad is None for values in model.policy.generator.parameters())


def test_a_stage_with_new_networks_keeps_the_generator(model):
    generator, actor = weights(model.policy.generator), weights(model.policy.action_net)
    reinitialise_networks(model)
    assert th.equal(generator, weights(model.policy.generator)) and not th.equal(
        actor, weights(model.policy.action_net)
    )


def test_the_policy_learns_from_the_very_views_that_it_acted_on(model):
    """Were they drawn again, after the generator's update or with dropout, the probability ratios would not be 1."""
    th.nn.init.normal_(model.policy.action_net.weight, std=3)
    elsewhere = model.env.observation_space.sample()
    evaluating = ConvertCallback(lambda *_: bool(model.predict(elsewhere)))
    model.learn(32, callback=[evaluating, manege.BirdviewGAN(model, None, learning_rate=0.1, batch_size=8)])
    assert model.logger.name_to_value["train/approx_kl"] < 1e-9
    stored = model.rollout_buffer.observations
    again = model.policy.generate({key: th.as_tensor(rows[0]) for key, rows in stored.items()})
    assert (again.numpy() != stored[GENERATED][0]).mean() > 0.1
