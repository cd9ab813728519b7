// The roles of a dossier's notes. Code treats a section by its role, whatever title the template gives it.

import { normalizeHeading } from "../utils/markdown.ts";

/** The title that has each role by default. Parsed and stored notes always use these titles. */
export const ROLE_TITLES = {
	rules: "Rules",
	permissions: "Allowed",
	decisions: "Decisions",
	findings: "Findings",
	plan: "Plan",
} as const;

/** A role other than that of a plain note. Rules and permissions consist of quotes, which are verified. */
export type NoteRole = keyof typeof ROLE_TITLES;

/** The roles of the numbered notes. */
export const LIST_ROLES = ["decisions", "findings", "plan"] as const;
export type ListRole = (typeof LIST_ROLES)[number];

export const isListRole = (role: NoteRole | undefined): role is ListRole => LIST_ROLES.some((list) => list === role);

/** The roles that a template declares, by the note's title. */
export type DeclaredRoles = Readonly<Record<string, NoteRole>>;

export const NOTE_ROLES = Object.keys(ROLE_TITLES) as NoteRole[];

const ROLES_BY_KEY = new Map(NOTE_ROLES.map((role) => [normalizeHeading(ROLE_TITLES[role]), role]));

/** Returns the role of the section `title`, or undefined for a plain note. */
export function getNoteRole(title: string, declaredRoles: DeclaredRoles = {}): NoteRole | undefined {
	const key = normalizeHeading(title);
	return (
		ROLES_BY_KEY.get(key) ??
		Object.entries(declaredRoles).find(([declaredTitle]) => normalizeHeading(declaredTitle) === key)?.[1]
	);
}
