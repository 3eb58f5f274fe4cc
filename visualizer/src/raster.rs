//! Finds the points of a regular grid that a triangle covers. Cuts, curved grids and pictures of surfaces all use it.

/// A point on an edge belongs to both triangles, despite rounding.
const SLACK: f64 = 1e-9;

/// Hands each covered point to `visit`, as its place in row-major order, with the weights of the three corners there.
/// A corner has its row and its column, and `size` the number of each. The points lie at whole numbers.
pub fn fill_triangle(corners: [[f64; 2]; 3], size: [usize; 2], mut visit: impl FnMut(usize, [f64; 3])) {
    let [a, b, c] = corners;
    let cross =
        |p: [f64; 2], q: [f64; 2], r: [f64; 2]| (q[0] - p[0]) * (r[1] - p[1]) - (q[1] - p[1]) * (r[0] - p[0]);
    let area = cross(a, b, c);
    if area == 0.0 || !area.is_finite() {
        return;
    }
    let [rows, columns] = [0, 1].map(|side| {
        let low = a[side].min(b[side]).min(c[side]);
        let high = a[side].max(b[side]).max(c[side]);
        (low - SLACK).ceil() as usize..((high + SLACK + 1.0).floor() as usize).min(size[side])
    });
    for row in rows {
        for column in columns.clone() {
            let point = [row as f64, column as f64];
            let weights = [cross(point, b, c) / area, cross(a, point, c) / area, cross(a, b, point) / area];
            if weights.iter().all(|weight| *weight >= -SLACK) {
                visit(row * size[1] + column, weights);
            }
        }
    }
}

/// Returns the mean of three values with these weights. If they are equal, it is exactly their value.
pub fn blend([a, b, c]: [f64; 3], weights: [f64; 3]) -> f64 {
    if a == b && a == c { a } else { a + (b - a) * weights[1] + (c - a) * weights[2] }
}
