// Generated from the server's Rust types by `UPDATE_PAGE_TYPES=1 cargo test -p slabwire-view`.

/**
 * The body of `POST /status`, with which a browser waits for a new state or frame.
 */
export type Poll = {
/**
 * The random id that the browser has given itself.
 */
browser: number, view: View,
/**
 * The serial number of the state that the browser already has.
 */
serial?: number,
/**
 * The id of the frame that the browser already has.
 */
frame?: number, };

/**
 * The body of `POST /errand`, with which a browser steers the simulation or asks for a picture.
 */
export type RequestBody = { browser: number, errand: Request, };

/**
 * What a browser can ask the visualizer to do.
 */
export type Request = { "set": [string, number] } | "pause" | "resume" | "step" | { "render": { view: View, look: DisplayOptions, side: number, } } | { "still": { view: View, look: DisplayOptions, size: Array<number>, } };

export type View = {
/**
 * The variable to show. Without a name, it is the largest field.
 */
variable: string | null,
/**
 * The component of a vector to show. Without one, the magnitude is shown.
 */
component: number | null,
/**
 * For a variable with more than three axes, the index on each axis before the last three. Without one, it is 0.
 */
outer: Array<number>,
/**
 * The index at which each of the last three axes is sliced. Without one, it is sliced in the middle.
 */
at: Array<number | null>,
/**
 * For each slice, the ranges of indices that it shows: first on its vertical axis, and then across. A line has only the first.
 */
zoom: Array<Array<Array<number>> | null>,
/**
 * The indices of the cell whose value is charted over time.
 */
probe: Array<number> | null,
/**
 * Whether the edges of a mesh's cells are drawn, or those of an adaptive grid's blocks.
 */
edges: boolean,
/**
 * The vector field of the same mesh or particles to draw as arrows.
 */
arrows: string | null,
/**
 * The field of the same particles that gives their sizes.
 */
sizes: string | null,
/**
 * The most cells of the volume that the browser can take. With 0 it gets no volume, and no surface.
 */
cells: number,
/**
 * Whether each cell of a coarse volume is the maximum of its block, and not the mean.
 */
peaks: boolean,
/**
 * Whether the histogram's bins are equal on a logarithmic scale.
 */
log: boolean, };

export type DisplayOptions = { colours: string,
/**
 * The values at the ends of the colour bar. Without it, the frame's own range is used.
 */
range: [number, number] | null, log: boolean,
/**
 * Whether pictures fill their panels, whatever the domain's proportions.
 */
stretch: boolean,
/**
 * The viewer's angle around axis 0, in radians.
 */
azimuth: number,
/**
 * The viewer's angle above the plane across axis 0, in radians.
 */
elevation: number, zoom: number,
/**
 * The level of the isosurface, from 0 to 1. Without it, the volume is drawn translucent.
 */
surface: number | null,
/**
 * The value of the isosurface. If it is given, it stands in for the level.
 */
isovalue: number | null,
/**
 * The corners of the transfer function: levels in rising order, each with an opacity from 0 to 1.
 */
opacity: Array<[number, number]>, };

/**
 * The JSON part of the reply to `POST /status`.
 */
export type StatusReply = { state: State,
/**
 * This number changes whenever the state does.
 */
serial: number,
/**
 * How many steps the visualizer has skipped in this run.
 */
skipped: number,
/**
 * The bytes that arrive from the simulation each second.
 */
rate: number,
/**
 * The seconds since the simulation ended the newest step.
 */
age: number | null,
/**
 * The seconds since the simulation ended the step of `frame`.
 */
frameAge: number | null,
/**
 * The id of the new frame or fault, if there is one.
 */
id: number | null, frame: Frame | null,
/**
 * Why the browser's view has no frame.
 */
fault: string | null,
/**
 * How many values follow the JSON, for each of the frame's parts.
 */
lengths: Array<number>, };

/**
 * The JSON part of the reply to a request for a still. The PNG file follows the values.
 */
export type StillReply = { frame: Frame, lengths: Array<number>, };

/**
 * What every page is told.
 */
export type State = { source: string, phase: Phase,
/**
 * What the visualizer waits for, or what went wrong.
 */
detail: string,
/**
 * The run of the newest step, as frames name it.
 */
run: string | null,
/**
 * The names of the run's fields.
 */
variables: Array<string>,
/**
 * All that the run has put or offered so far. It is empty in a reply to a browser that has this state already.
 */
entries: Array<Entry>, parameters: Array<Parameter>, isSteerable: boolean, isPaused: boolean,
/**
 * Whether the last pause ended because the browsers that had asked for it were gone.
 */
wasPauseAbandoned: boolean, isReadOnly: boolean, };

/**
 * One line of the page's list of variables.
 */
export type Entry = { name: string,
/**
 * How it is drawn. It has no kind if it cannot be drawn, or has not been put yet.
 */
kind: Kind | null,
/**
 * Why it cannot be drawn.
 */
reason: string | null,
/**
 * Whether the simulation has left it out because no reader wanted it.
 */
isOnRequest: boolean,
/**
 * Whether it is a scalar whose values come with every frame.
 */
isFollowed: boolean, };

/**
 * How a variable is drawn. A later kind makes a better default.
 */
export type Kind = "scalar" | "line" | "field";

export type Phase = "waiting" | "live" | "ended" | "lost";

/**
 * The reply to `GET /colours`.
 */
export type Palette = { maps: Array<ColourMap>,
/**
 * The colour of cells that have no finite value.
 */
noValue: Array<number>,
/**
 * The look with which a page starts.
 */
look: DisplayOptions, };

export type ColourMap = { name: string, colours: Array<Array<number>>, };

export type Frame = {
/**
 * The run's id in hexadecimal, since JavaScript's numbers cannot hold 64 bits.
 */
run: string, step: number, time: number | null,
/**
 * The time as a date, if a variable has it in CF's units.
 */
date: string | null, parameters: Array<Parameter>,
/**
 * The view that it was made for.
 */
view: View, variable: string, kind: Kind, units: string | null,
/**
 * The axes before the last three, each of which is held at one index.
 */
outer: Array<OuterAxis>,
/**
 * The lengths of the axes that are drawn.
 */
shape: Array<number>, components: Array<string>, component: number | null,
/**
 * What is shown if no component is chosen.
 */
whole: string, rulers: Array<Ruler>,
/**
 * Whether it is of a mesh, whose slices are samples and have no indices that a user knows.
 */
isSampled: boolean,
/**
 * The box that points or a surface lie in, and the units of its sides.
 */
bounds: Array<[number, number]> | null, boxUnits: string | null,
/**
 * Whether it has cells or blocks whose edges can be drawn.
 */
hasEdges: boolean,
/**
 * The variables that can be drawn as arrows, and those that can give the particles' sizes.
 */
arrowChoices: Array<string>, sizeChoices: Array<string>, parts: Array<Part>,
/**
 * The lowest and highest finite value, if there are any.
 */
range: [number, number] | null,
/**
 * Whether some parts have been thinned for now.
 */
isRough: boolean,
/**
 * It is of the whole field. There is one if the parts are not all of it and the writer can say.
 */
summary: Summary | null,
/**
 * The variable's own readings if it is a scalar. For the page, the last ones of the other scalars follow.
 */
scalars: Array<Reading>,
/**
 * What the variable's attributes say that could not be honoured.
 */
notes: Array<string>, };

export type Summary = {
/**
 * For a large field, it may be an earlier step than the frame's.
 */
step: number, time: number | null,
/**
 * How many cells have a finite value, and how many have none.
 */
count: number, lacking: number,
/**
 * The minimum, the mean and the maximum, if there is any value.
 */
statistics: Array<number> | null,
/**
 * The values at the ends of the histogram. On a logarithmic scale, the first bin also has all lower values.
 */
ends: [number, number], isLog: boolean, counts: Array<number>, };

export type OuterAxis = { ruler: Ruler, extent: number, index: number, position: number,
/**
 * The length of the cell.
 */
width: number, };

/**
 * A scalar's value in one step. A vector has a reading for each of its components.
 */
export type Reading = { variable: string, component: string | null, units: string | null, step: number, time: number | null,
/**
 * It has none if it is not finite.
 */
value: number | null, };

export type Part = {
/**
 * The positions of the part's cells along each axis.
 */
positions: Array<Array<number>>,
/**
 * Where each of those cells begins, and where the last ends. A cell of a thinned part also covers those left out after it.
 */
edges: Array<Array<number>>,
/**
 * One value for each cell, or for each corner of a surface's triangles. A point has four: its value, and then z, y
 * and x. The values travel after the JSON, and the page puts them here.
 */
values: Float64Array, shapes: Shapes,
/**
 * The magnitude for which the longest arrow stands.
 */
longestArrow: number | null,
/**
 * How a slice of a curvilinear grid lies in space.
 */
warp: Warp | null, role: Role, start: Array<number>, strides: Array<number>, count: Array<number>,
/**
 * If this is set, each cell stands for the whole block up to the next.
 */
blocks: Blocks | null, };

/**
 * How the cells of a block are combined into one.
 */
export type Blocks = "means" | "maxima";

/**
 * Places are fractions, from 0 to 1. In a slice they run with the indices, first along its vertical axis. In three
 * dimensions they are z, y and x within the frame's box.
 *
 * The JSON has only the length of each list. They travel after all values, and the page puts them here.
 */
export type Shapes = {
/**
 * The two ends of each edge of a cell or a block.
 */
lines: Float32Array,
/**
 * The two ends of each stroke of an arrow.
 */
arrows: Float32Array,
/**
 * The three corners of each triangle of a surface.
 */
corners: Float32Array,
/**
 * Each point's diameter, as a fraction of the largest.
 */
sizes: Float32Array,
/**
 * For each pixel of a warp, row by row, the place of its cell among the values, or -1 if it has none.
 */
cells: Float32Array, };

/**
 * An even grid of pixels around a curved slice. The vertical axis comes first.
 */
export type Warp = { rulers: Array<Ruler>,
/**
 * Where each pixel begins, and where the last ends.
 */
edges: Array<Array<number>>, };

export type Role = { "kind": "slice", "cut": number | null } | { "kind": "line" } | { "kind": "volume" } | { "kind": "surface" } | { "kind": "points" } | { "kind": "probe" };

/**
 * One axis.
 */
export type Ruler = { name: string, units: string | null,
/**
 * Whether higher positions are drawn lower, as for a depth. CF says so with `positive = "down"`.
 */
isDownward: boolean, };

export type Parameter = { name: string, kind: ParameterKind, value: number, range: [number, number], };

/**
 * Which control the page shows for a parameter.
 */
export type ParameterKind = "switch" | "integer" | "number";
