// `.ci/run` copies this to where it has installed the linters.
import js from "@eslint/js";

// The type checker knows the browser's names, and finds those that are not defined.
export default [js.configs.recommended, { rules: { "no-undef": "off", eqeqeq: "error", "prefer-const": "error" } }];
