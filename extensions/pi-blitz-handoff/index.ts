// The entry point. Pi's start screen names an extension after the directory of this file.
// Static imports of this file add to Pi's start-up time, so features are imported on first use.
import { type ExtensionAPI, VERSION } from "@earendil-works/pi-coding-agent";
import { registerCommands } from "../../src/commands/index.ts";
import { Host } from "../../src/extension/host.ts";
import { registerTool } from "../../src/extension/tool.ts";

const MIN_PI_VERSION = "1.12.0";
const MIN_NODE_VERSION = "26";

function isOlderVersion(version: string, minimum: string): boolean {
	const [major = 0, minor = 0] = version.split(".").map(Number);
	const [minimumMajor = 0, minimumMinor = 0] = minimum.split(".").map(Number);
	return major < minimumMajor || (major === minimumMajor && minor < minimumMinor);
}

/** Returns an error message if Pi or Node.js is too old. Pi's Bun executable does not use the installed Node.js. */
function findUnmetRequirement(): string | undefined {
	const formatMessage = (program: string, minimum: string, version: string): string =>
		`pi-blitz-handoff needs ${program} ${minimum} or later, and this is ${program} ${version}. It is disabled until you update ${program}.`;
	const { node, bun } = process.versions;
	if (isOlderVersion(VERSION, MIN_PI_VERSION)) return formatMessage("Pi", MIN_PI_VERSION, VERSION);
	if (!bun && isOlderVersion(node, MIN_NODE_VERSION)) return formatMessage("Node.js", MIN_NODE_VERSION, node);
	return undefined;
}

export default function registerExtension(pi: ExtensionAPI): void {
	const message = findUnmetRequirement();
	if (message) {
		pi.on("session_start", (_, ctx) => (ctx.hasUI ? ctx.ui.notify(message, "error") : console.error(message)));
		return;
	}
	const host = new Host(pi);
	registerCommands(host);
	registerTool(host);
}
