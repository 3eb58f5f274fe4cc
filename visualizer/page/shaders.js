/** The 3-D view's shaders follow the same rules as `volume.rs`. A vector's x, y and z stand for axes 0, 1 and 2. */

const CAMERA = `#version 300 es
precision highp float;
precision highp sampler3D;
uniform vec3 toward, right, up;
// This is how far the canvas reaches from its centre. The box has a diagonal of 2.
uniform vec2 reach;
// This gives the colour and opacity of each level.
uniform sampler2D transfer;
vec4 lookUp(float level) { return texture(transfer, vec2((level * 255.0 + 0.5) / 256.0, 0.5)); }
`;

export const VOLUME = [
  `${CAMERA}
out vec2 screen;
void main() {
  gl_Position = vec4(vec2(gl_VertexID & 1, gl_VertexID >> 1) * 4.0 - 1.0, 0, 1);
  screen = gl_Position.xy * reach;
}`,
  `${CAMERA}
// Each cell has its level, and then a flag that is 1 if it has no value.
uniform sampler3D cells;
// For each axis, this maps a place along the box to a fraction of the cells.
uniform sampler2D rulers;
uniform vec3 lengths, counts, haze;
// The surface is negative for a translucent volume.
uniform float samples, surface;
in vec2 screen;
out vec4 pixel;

vec3 index(vec3 place) {
  float entries = float(textureSize(rulers, 0).x);
  vec3 entry = (place * (entries - 1.0) + 0.5) / entries;
  return (counts - 1.0) * vec3(texture(rulers, vec2(entry.x, 0.5)).x, texture(rulers, vec2(entry.y, 0.5)).y, texture(rulers, vec2(entry.z, 0.5)).z);
}

vec2 cell(vec3 at) { return texture(cells, ((at + 0.5) / counts).zyx).xy; }

float light(vec3 at) {
  vec2 by = vec2(0.5, 0);
  vec3 above = vec3(cell(at + by.xyy).x, cell(at + by.yxy).x, cell(at + by.yyx).x);
  vec3 slope = (above - vec3(cell(at - by.xyy).x, cell(at - by.yxy).x, cell(at - by.yyx).x)) * counts / lengths;
  return 0.3 + 0.7 * min(1.0, (abs(dot(slope, toward)) + 0.05) / (length(slope) + 0.05));
}

void main() {
  float gap = 2.0 / samples;
  vec3 first = (screen.x * right + screen.y * up + (1.0 - gap / 2.0) * toward) / lengths + 0.5;
  vec3 stride = -gap * toward / lengths + 1e-12;
  vec3 near = min(-first / stride, (1.0 - first) / stride), far = max(-first / stride, (1.0 - first) / stride);
  float last = min(samples, min(far.x, min(far.y, far.z)));
  vec2 before = vec2(0, 1);
  pixel = vec4(0);
  for (float n = ceil(max(0.0, max(near.x, max(near.y, near.z)))); n < last && pixel.a < 0.99; n++) {
    vec3 at = index(first + n * stride);
    vec2 own = cell(at);
    vec4 look = own.y > 0.0 ? vec4(haze, 0.15) : lookUp(surface < 0.0 ? own.x : surface);
    float opacity = 1.0 - exp(-120.0 * look.a * look.a / samples);
    if (surface >= 0.0 && own.y == 0.0) {
      opacity = float(before.y == 0.0 && (before.x < surface) != (own.x < surface));
      if (opacity > 0.0) at = index(first + (n - (own.x - surface) / (own.x - before.x)) * stride);
    }
    if (opacity > 0.0) pixel += (1.0 - pixel.a) * opacity * vec4(look.rgb * (own.y > 0.0 ? 1.0 : light(at)), 1);
    before = own;
  }
}`,
];

const PLACED = `${CAMERA}
uniform vec3 lengths;
// A place is given as fractions of the box. A negative level stands for no value.
in vec3 place;
in float level, size;
out vec3 inBox;
out float ownLevel;
void project(float lift) {
  inBox = (place - 0.5) * lengths;
  ownLevel = level;
  gl_Position = vec4(vec2(dot(inBox, right), dot(inBox, up)) / reach, -0.8 * (dot(inBox, toward) + lift), 1);
}
`;

const LIT = `${CAMERA}
uniform vec3 haze;
in vec3 inBox;
in float ownLevel;
out vec4 pixel;
void shade(float facing) { pixel = vec4((ownLevel < 0.0 ? haze : lookUp(ownLevel).rgb) * (0.55 + 0.45 * facing), 1); }
`;

export const POINTS = [
  `${PLACED}
uniform float diameter;
void main() {
  project(0.0);
  gl_PointSize = max(1.5, diameter * size);
}`,
  `${LIT}
void main() {
  vec2 offset = 2.0 * gl_PointCoord - 1.0;
  if (dot(offset, offset) > 1.0) discard;
  shade(sqrt(1.0 - dot(offset, offset)));
}`,
];

export const SURFACE = [
  `${PLACED}
void main() { project(0.0); }`,
  `${LIT}
void main() { shade(abs(dot(normalize(cross(dFdx(inBox), dFdy(inBox))), toward))); }`,
];

export const LINES = [
  `${PLACED}
// A line is drawn a little nearer than it is, so that the surface on which it lies does not hide it.
void main() { project(0.01); }`,
  `${CAMERA}
uniform vec3 colour;
out vec4 pixel;
void main() { pixel = vec4(colour, 1); }`,
];
