// The tree that the flame graph draws. Nodes are made when first looked at, since an inverted tree can have
// as many nodes as all stacks together have frames.
import { data } from "./data.js";
import { groupBy } from "./model.js";

/** @typedef {import("./model.js").Tally} Tally */
/** @typedef {import("./scene.js").Scene} Scene */

/** As a function: the root, which holds everything. */
export const EVERYTHING = -1;

export class TreeNode {
    /** @type {TreeNode[] | null} */
    #children = null;
    /** The weight to its left, in the whole tree. */
    start = 0;

    /**
     * @param {Tree} tree
     * @param {TreeNode | null} parent
     * @param {number} func
     * @param {number[]} stacks  the stacks that it merges
     * @param {number[]} origins  for each, the stack that gives the weight: if inverted, where the climb began
     */
    constructor(tree, parent, func, stacks, origins) {
        this.tree = tree;
        this.parent = parent;
        this.func = func;
        this.stacks = stacks;
        this.origins = origins;
        /** @type {number} */
        this.depth = parent ? parent.depth + 1 : 0;
        this.width = this.total(tree.scene.shown).weight;
    }

    /** @param {Tally} tally */
    total(tally) {
        return (this.tree.fromLeaves ? tally.self : tally.total).sum(this.origins);
    }

    /** The widest first. @returns {TreeNode[]} */
    get children() {
        if (!this.#children) {
            const found = this.tree.inverted ? this.#callers() : this.#callees();
            const name = (/** @type {TreeNode} */ node) => data.functions[node.func].name;
            this.#children = found.filter((child) => child.width > 0)
                .sort((a, b) => b.width - a.width || (name(a) < name(b) ? -1 : 1));
            let start = this.start;
            for (const child of this.#children) {
                child.start = start;
                start += child.width;
            }
        }
        return this.#children;
    }

    #callees() {
        const { firstChild, nextSibling } = this.tree.scene.shape;
        const callees = [];
        for (const stack of this.stacks) {
            for (let callee = firstChild[stack]; callee; callee = nextSibling[callee])
                callees.push(callee);
        }
        return Array.from(groupBy(callees, (stack) => data.stacks.func[stack]),
            ([func, stacks]) => new TreeNode(this.tree, this, func, stacks, stacks));
    }

    #callers() {
        const { parent } = this.tree.scene.shape;
        const callers = this.func === EVERYTHING ? this.stacks : this.stacks.map((id) => parent[id]);
        const groups = groupBy(callers.keys(), (index) => data.stacks.func[callers[index]]);
        groups.delete(EVERYTHING);
        return Array.from(groups, ([func, indexes]) => new TreeNode(this.tree, this, func,
            indexes.map((index) => callers[index]), indexes.map((index) => this.origins[index])));
    }

    /** The nodes from the root to this one. */
    lineage() {
        const nodes = [];
        for (let node = /** @type {TreeNode | null} */ (this); node; node = node.parent)
            nodes.push(node);
        return nodes.reverse();
    }
}

export class Tree {
    /** @param {Scene} scene @param {boolean} inverted */
    constructor(scene, inverted) {
        this.scene = scene;
        this.inverted = inverted;
        this.focus = scene.focus;
        this.fromLeaves = inverted && scene.focus === null;
        const { func } = data.stacks;
        const { outermost } = scene.shape;
        let stacks = [0];
        if (scene.focus !== null) {
            stacks = [...func.keys()].filter((stack) => func[stack] === scene.focus && outermost[stack]);
        } else if (inverted) {
            const sides = [scene.current, scene.base];
            stacks = [...func.keys()].filter((stack) => sides.some((side) => side?.self.weight[stack]));
        }
        this.root = new TreeNode(this, null, scene.focus ?? EVERYTHING, stacks, stacks);
    }

    /** The node that these functions lead to from the root, or the last one on the way. @param {number[]} path */
    follow(path) {
        let node = this.root;
        for (const func of path) {
            const next = node.children.find((child) => child.func === func);
            if (!next)
                break;
            node = next;
        }
        return node;
    }

    /** The widest nodes that match, none of them inside another. @param {boolean[]} matching @param {number} most */
    find(matching, most) {
        const budget = 300000; // nodes to look at
        const found = [];
        const queue = [this.root];
        for (let index = 0; index < Math.min(queue.length, budget); index++) {
            for (const child of queue[index].children) {
                if (matching[child.func])
                    found.push(child);
                else
                    queue.push(child);
            }
        }
        return found.sort((a, b) => b.width - a.width).slice(0, most);
    }
}
