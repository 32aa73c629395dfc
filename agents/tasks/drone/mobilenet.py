"""MobileNetV2 at width 1 (Sandler et al., 2018), up to its global average pooling."""

from torch import Tensor, nn

N_FEATURES = 1280
# Each stage's expansion, channels, number of blocks, and the stride of its first block.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def _convolution(n_in: int, n_out: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(n_in, n_out, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(n_out)]


class _InvertedResidual(nn.Module):
    def __init__(self, n_in: int, n_out: int, stride: int, expansion: int) -> None:
        super().__init__()
        n_hidden = n_in * expansion
        expand = [*_convolution(n_in, n_hidden), nn.ReLU6()] if expansion > 1 else []
        self.layers = nn.Sequential(
            *expand, *_convolution(n_hidden, n_hidden, 3, stride, n_hidden), nn.ReLU6(), *_convolution(n_hidden, n_out)
        )
        self.is_residual = stride == 1 and n_in == n_out

    def forward(self, images: Tensor) -> Tensor:
        return images + self.layers(images) if self.is_residual else self.layers(images)


def mobilenet_v2(n_channels: int) -> nn.Sequential:
    layers, n_in = [*_convolution(n_channels, 32, 3, 2), nn.ReLU6()], 32
    for expansion, n_out, repeats, stride in _STAGES:
        for repeat in range(repeats):
            layers.append(_InvertedResidual(n_in, n_out, 1 if repeat else stride, expansion))
            n_in = n_out
    return nn.Sequential(*layers, *_convolution(n_in, N_FEATURES), nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
