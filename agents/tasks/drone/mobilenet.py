"""MobileNetV2 at width 1 (Sandler et al., 2018), up to its global mean."""

from torch import Tensor, nn

N_FEATURES = 1280
# Expansion, channels, repeats, and the stride of the first.
_STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def _convolution(before: int, after: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(after)]


class _InvertedResidual(nn.Module):
    def __init__(self, before: int, after: int, stride: int, expansion: int) -> None:
        super().__init__()
        wide = before * expansion
        widening = [*_convolution(before, wide), nn.ReLU6()] if expansion > 1 else []
        self.layers = nn.Sequential(
            *widening, *_convolution(wide, wide, 3, stride, wide), nn.ReLU6(), *_convolution(wide, after)
        )
        self.is_residual = stride == 1 and before == after

    def forward(self, images: Tensor) -> Tensor:
        return images + self.layers(images) if self.is_residual else self.layers(images)


def mobilenet_v2(n_channels: int) -> nn.Sequential:
    layers, before = [*_convolution(n_channels, 32, 3, 2), nn.ReLU6()], 32
    for expansion, after, repeats, stride in _STAGES:
        for repeat in range(repeats):
            layers.append(_InvertedResidual(before, after, 1 if repeat else stride, expansion))
            before = after
    return nn.Sequential(*layers, *_convolution(before, N_FEATURES), nn.ReLU6(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
