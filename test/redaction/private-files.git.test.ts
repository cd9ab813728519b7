import { rmSync, symlinkSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startCheckoutListing } from "../../src/git/status.ts";
import { readListedPrivateFiles, readPrivateFiles } from "../../src/redaction/private-files.ts";
import { commitAll, createDocument, createTestHome, saveDocument, writeProjectFile } from "../shelf/support.ts";
import { runCli } from "../support/cli.ts";

const SETTING = "REGION=tundra-7Qx2Lm9vTz41\n";

test("readListedPrivateFiles finds the same files as readPrivateFiles, from any directory", async () => {
	const [home, library] = [createTestHome(), createTestHome()];
	commitAll(library, { "submodule.env": SETTING });
	home.git("-c", "protocol.file.allow=always", "submodule", "add", library.project, "library");
	commitAll(home, { "app/tracked.env": SETTING, "deleted.env": SETTING, "build/forced.env": SETTING });
	commitAll(home, { ".gitignore": ".env\nbuild/\nsecrets/\n" });
	rmSync(join(home.project, "deleted.env"));
	home.git("init", "nested");
	symlinkSync(join(library.project, "submodule.env"), join(home.project, "link.env"));
	const newFiles = [".env", "new/.env", "new/.ENV.example", "build/a/.envrc", "secrets/a/b/.netrc", "nested/a/.env"];
	for (const path of [...newFiles, "library/a/.env", "new/node_modules/a/.env", "new/a.environment", "a.env/b.txt"])
		writeProjectFile(home, path, SETTING);

	const oldFiles = ["app/tracked.env", "build/forced.env", "library/submodule.env"];
	const expectedPaths = [...newFiles, ...oldFiles, "library/a/.env", "link.env"].sort();
	// `git --literal-pathspecs` sets this for the aliases and hooks that it runs.
	vi.stubEnv("GIT_LITERAL_PATHSPECS", "1");
	onTestFinished(() => vi.unstubAllEnvs());
	const listing = await startCheckoutListing(join(home.project, "app"));
	for (const files of [readPrivateFiles(home.project), readListedPrivateFiles(home.project, listing)])
		expect(files.map(({ path }) => relative(home.project, path)).sort()).toEqual(expectedPaths);
});

test("a saved document has no value of a private file that 3,000 directories precede", async () => {
	const home = createTestHome();
	for (let index = 0; index < 3000; index++) writeProjectFile(home, `data/${index}/rows.csv`, "");
	writeProjectFile(home, "deploy/prod/.env", "DB_PASSWORD=tundra7Qx2Lm9vTz41\n");
	const id = await saveDocument(home, createDocument("Try tundra7Qx2Lm9vTz41 again."));
	expect((await runCli(home, ["show", id])).stdout).toContain("Try [masked] again.");
});
