# ResNet-18, with the field names of timm's and torchvision's checkpoints. `make resnet` runs it.
import nn

struct Conv { weight: f32[_, _, _, _] }
struct Block { conv1: Conv, bn1: nn.BatchNorm, conv2: Conv, bn2: nn.BatchNorm }

# A block that halves the image, and so must shrink its shortcut too.
struct Shrinking {
  conv1: Conv, bn1: nn.BatchNorm, conv2: Conv, bn2: nn.BatchNorm, downsample: (Conv, nn.BatchNorm),
}

struct ResNet {
  conv1: Conv,
  bn1: nn.BatchNorm,
  layer1: (Block, Block),
  layer2: (Shrinking, Block),
  layer3: (Shrinking, Block),
  layer4: (Shrinking, Block),
  fc: nn.Linear,
}

fn convolve(x, conv, norm, stride=1) {
  let y = nn.conv2d(x, conv.weight, stride=stride, padding=conv.weight.shape[-1] // 2)
  nn.batch_norm(y, norm)[0]
}

fn residual(x, block, shortcut, stride=1) {
  let y = nn.relu(convolve(x, block.conv1, block.bn1, stride))
  nn.relu(convolve(y, block.conv2, block.bn2) + shortcut)
}

# The score of each class, for images that have been normalised.
export fn classify(net: ResNet, images: f32[B, 3, H, W]) -> f32[B, _] {
  let x = nn.max_pool2d(nn.relu(convolve(images, net.conv1, net.bn1, 2)), 3, 2, 1)
  let stage = |x, (first, second)| {
    let y = residual(x, first, convolve(x, first.downsample[0], first.downsample[1], 2), 2)
    residual(y, second, y)
  }
  let x = residual(x, net.layer1[0], x)
  let x = residual(x, net.layer1[1], x)
  let x = stage(stage(stage(x, net.layer2), net.layer3), net.layer4)
  nn.linear(mean(x, axis=(2, 3)), net.fc.weight, net.fc.bias)
}
