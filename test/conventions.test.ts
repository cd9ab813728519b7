import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

test("every property test is awaited, because otherwise it could not fail", () => {
	const files = globSync("**/*.test.ts", { cwd: import.meta.dirname, exclude: ["**/node_modules"] });
	const hasFloatingAssertion = (file) =>
		/^\s*fc\.assert\(/m.test(readFileSync(join(import.meta.dirname, file), "utf8"));
	expect(files.length).toBeGreaterThan(100);
	expect(files.filter(hasFloatingAssertion)).toEqual([]);
});
