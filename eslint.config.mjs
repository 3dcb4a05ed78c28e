// The pages' scripts are plain ones that share one global scope, so what any of them declares is known to all.
import { readdirSync, readFileSync } from "node:fs";
import js from "@eslint/js";
import globals from "globals";

const PAGES = "src/stenella/pages";
const VENDORED = { d3: "readonly", Plot: "readonly" };
const declared = readdirSync(PAGES, { recursive: true })
  .filter((name) => name.endsWith(".js") && !name.includes("vendor"))
  .flatMap((name) => readFileSync(`${PAGES}/${name}`, "utf8").split("\n"))
  .flatMap((line) => line.match(/^(?:const|let|class|(?:async )?function) ([\w$]+(?:, [\w$]+)*)/)?.[1].split(", ") ?? []);

export default [
  { ignores: ["**/vendor/", "**/*.min.js"] },
  {
    files: [`${PAGES}/**/*.js`],
    languageOptions: {
      sourceType: "script",
      globals: { ...globals.browser, ...VENDORED, ...Object.fromEntries(declared.map((name) => [name, "writable"])) },
    },
    rules: {
      ...js.configs.recommended.rules,
      "no-redeclare": ["error", { builtinGlobals: false }],
      "no-unused-vars": ["error", { vars: "local" }],
    },
  },
];
