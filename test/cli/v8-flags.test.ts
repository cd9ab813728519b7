import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("V8 recognizes every flag of setSessionV8Flags, so that it prints no error", () => {
	const script = `(await import("${import.meta.resolve("../../src/cli/v8-flags.ts")}")).setSessionV8Flags()`;
	const { status, stderr } = spawnSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" });
	expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
});
