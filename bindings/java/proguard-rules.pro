# The native library finds these classes, methods and fields by name.
-keep class minnow.Minnow { *; }
-keep class minnow.Minnow$* { *; }
