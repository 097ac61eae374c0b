// An ES module: V8 knows it by a URL, in which the space is escaped.
export function fromModule(spin) { return spin(); }
