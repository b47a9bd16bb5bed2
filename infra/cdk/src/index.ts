export { Changeover, type ChangeoverProps } from "./changeover";
export { ChangeoverBase, type Group, type ManageOptions } from "./manage";
export { type Count, type Settings, tagsFor } from "./settings";
