// Claude Code installs every package in a plugin's lock file, including development tools. The plugin therefore has its
// own manifest and lock file, derived here from the root's. `npm run plugin:update` rewrites them.
import { globSync, readFileSync } from "node:fs";
import { join, posix, sep } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/home.ts";

const readRootJson = (name) => JSON.parse(readFileSync(join(ROOT, name), "utf8"));
const expectPluginFile = (name, value) =>
	expect(`${JSON.stringify(value, null, "\t")}\n`).toMatchFileSnapshot(join(ROOT, "plugin", name));

/** Matches the packages of the dashboard, which the plugin's hooks and MCP server do not load. */
const DASHBOARD_PACKAGE_PATTERN = /^(hono$|@hono\/|marked$)/;

/** Returns the locations in `packages`, the entries of a lock file, that are reachable from its root entry. */
function listReachableLocations(packages) {
	const locations = new Set([""]);
	for (const location of locations) {
		const { dependencies, optionalDependencies, peerDependencies } = packages[location];
		const parents = location.split(/\/(?=node_modules\/)/);
		for (const name of Object.keys({ ...dependencies, ...optionalDependencies, ...peerDependencies })) {
			const candidates = ["", ...parents].map((_, depth) =>
				posix.join(...parents.slice(0, depth), "node_modules", name),
			);
			locations.add(candidates.findLast((candidate) => packages[candidate]) ?? "");
		}
	}
	return [...locations].sort();
}

test("the plugin has the package's version, and its runtime dependencies except the dashboard's", async () => {
	const { version, license, type, engines, dependencies: allDependencies } = readRootJson("package.json");
	const dependencies = Object.fromEntries(
		Object.entries(allDependencies).filter(([name]) => !DASHBOARD_PACKAGE_PATTERN.test(name)),
	);
	expect(readRootJson("plugin/.claude-plugin/plugin.json").version).toBe(version);
	const name = "pi-blitz-handoff-plugin";
	await expectPluginFile("package.json", { name, version, private: true, license, type, engines, dependencies });

	const lock = readRootJson("package-lock.json");
	const entries = { ...lock.packages, "": { name, version, license, dependencies, engines } };
	const packages = Object.fromEntries(listReachableLocations(entries).map((location) => [location, entries[location]]));
	await expectPluginFile("package-lock.json", { ...lock, name, version, packages });
});

test("only the dashboard imports the packages that the plugin omits", () => {
	const importsOmittedPackage = (file) =>
		readFileSync(join(ROOT, file), "utf8")
			.matchAll(/(?:from |import\()"((?:@[\w-]+\/)?[\w-]+)/g)
			.some(([, name]) => DASHBOARD_PACKAGE_PATTERN.test(name));
	const files = globSync("src/**/*.ts", { cwd: ROOT }).filter(importsOmittedPackage);
	expect(new Set(files.map((file) => file.split(sep)[1]))).toEqual(new Set(["dashboard"]));
});
