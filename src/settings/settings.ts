// The types and defaults of the settings, and the lookup of a project's entry. Property names are `config.json` keys.

import { join } from "node:path";
import { isInsideDirectory, resolveRealPath } from "../utils/paths.ts";

export interface ProjectSettings {
	readonly template?: string;
	/** The team remote: a git URL, a path, or the name of one of the repository's remotes. */
	readonly teamRemote?: string;
	/** The URL that receives each event that this user causes on a team handoff. */
	readonly webhookUrl?: string;
}

export interface Settings {
	readonly template: string;
	/** Who writes the summary when Pi compacts automatically. */
	readonly compaction: "dossier" | "pi";
	/** Whether a handoff starts automatically, and at which context size. The lower of `percent` and `tokens` applies. */
	readonly auto: { readonly enabled: boolean; readonly percent: number; readonly tokens?: number };
	/**
	 * Writes the notes in the background once context usage exceeds `auto.percent`, so that /sh does not wait for them.
	 */
	readonly ahead: boolean;
	/** The model that writes the notes, as `provider/model-id`. Default: the session's model. */
	readonly writerModel?: string;
	readonly debug: boolean;
	/** Per-project settings, keyed by directory. */
	readonly projects: Readonly<Record<string, ProjectSettings>>;
}

export interface LoadedSettings {
	readonly settings: Settings;
	/** One message for each unknown key. */
	readonly warnings: readonly string[];
}

/** Returns the path of `config.json`. `dataDirectory` is `handoff/` in Pi's agent directory. */
export function getSettingsPath(dataDirectory: string): string {
	return join(dataDirectory, "config.json");
}

export const DEFAULT_SETTINGS: Settings = {
	template: "precise",
	compaction: "dossier",
	auto: { enabled: false, percent: 70 },
	ahead: false,
	debug: false,
	projects: {},
};

/** Finds the `projects` entry for `cwd` or its nearest ancestor. Returns its settings, its key and its real path. */
export function findProjectEntry(
	settings: Settings,
	cwd: string,
): (ProjectSettings & { readonly key: string; readonly directory: string }) | undefined {
	const realCwd = resolveRealPath(cwd);
	return Object.entries(settings.projects)
		.map(([key, entry]) => ({ ...entry, key, directory: resolveRealPath(key) }))
		.filter(({ directory }) => isInsideDirectory(directory, realCwd))
		.sort((a, b) => b.directory.length - a.directory.length)[0];
}
