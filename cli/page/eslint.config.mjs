import js from "@eslint/js";
import globals from "globals";

export default [
    js.configs.recommended,
    { rules: { "eqeqeq": "error", "prefer-const": "error", "no-shadow": "error", "max-len": ["error", 120] } },
    {
        files: ["cli/page/web/*.js"],
        languageOptions: { globals: globals.browser },
        rules: {
            "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(
                (property) => ({ property, message: "Names must stay text: use element() of dom.js." }))],
        },
    },
    { files: ["tests/browser/*.mjs"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
