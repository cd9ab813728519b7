// Each JSON file in this directory is a snapshot of a shelf and a remote, as written by that version.
// The files must never be edited and must remain readable.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { writeFixture } from "../../support/home.ts";
import { createBareRepository, createTestHome, joinTeam, setTeamRemote } from "../support.ts";

/** Restores the snapshot `RELEASE.json` into the home `sender`, and adds a recipient who shares its remote. */
export function restoreFixture(release, sender = createTestHome()) {
	const fixture = JSON.parse(readFileSync(join(import.meta.dirname, `${release}.json`), "utf8"));
	execFileSync("git", ["fast-import", "--quiet"], { cwd: sender.project, env: sender.env, input: fixture.project });
	sender.git("reset", "--hard");
	for (const [name, content] of Object.entries(fixture.shelf))
		writeFixture(join(sender.dataDirectory, "shelf", name), content);
	const remote = createBareRepository(sender);
	remote.git(["fast-import", "--quiet"], Buffer.from(fixture.remote, fixture.encoding));
	setTeamRemote(sender, remote.path);
	return { ...fixture, sender, remote, recipient: joinTeam(createTestHome(), sender, remote.path) };
}
