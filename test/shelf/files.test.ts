import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { createFileExclusively } from "../../src/shelf/files.ts";
import { createTestHome } from "./support.ts";

test("createFileExclusively syncs the content before the file is visible, and then its directory", () => {
	const directory = join(createTestHome().root, "events");
	for (const name of ["writeFileSync", "linkSync", "openSync", "fsyncSync"]) vi.spyOn(fs, name);
	syncBuiltinESMExports();
	onTestFinished(() => {
		vi.restoreAllMocks();
		syncBuiltinESMExports();
	});
	createFileExclusively(join(directory, "event.json"), "{}");
	expect(fs.writeFileSync).toHaveBeenCalledWith(expect.any(String), "{}", expect.objectContaining({ flush: true }));
	expect(fs.writeFileSync).toHaveBeenCalledBefore(fs.linkSync);
	expect(fs.openSync).toHaveBeenCalledWith(directory, "r");
	expect(fs.fsyncSync.mock.invocationCallOrder.at(-1)).toBeGreaterThan(fs.linkSync.mock.invocationCallOrder[0]);
});
