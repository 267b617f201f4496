// A stand-in for the parts of ServUO's scripts that the plugin calls. See Core.cs.
using System;
using System.Collections.Generic;
using Server.Network;

namespace Server.Mobiles
{
    public class BaseCreature : Mobile
    {
        public List<Mobile> Owners = new List<Mobile>();
        public Point3D Home;
        public int RangeHome;
        public bool Tamable;

        public void OnBeforeSpawn(Point3D spot, Map map) { }

        public void OnAfterSpawn() { }
    }

    public class BaseChampion : BaseCreature { }

    public class Harrower : BaseCreature { }

    public class Rabbit : BaseCreature
    {
        [Constructable]
        public Rabbit(bool isWild = true) { }
    }

    public class TownCrier : Mobile
    {
        public static readonly List<TownCrier> Instances = new List<TownCrier> { new TownCrier() };

        public void PublicOverheadMessage(MessageType type, int hue, bool ascii, string line)
        {
            Console.WriteLine($"[crier] {line}");
        }
    }

    public class TownCrierEntry
    {
        public bool Expired;
    }

    public class GlobalTownCrierEntryList
    {
        public static readonly GlobalTownCrierEntryList Instance = new GlobalTownCrierEntryList();
        public readonly List<TownCrierEntry> Entries = new List<TownCrierEntry>();

        public TownCrierEntry AddEntry(string[] lines, TimeSpan duration)
        {
            var entry = new TownCrierEntry();
            Entries.Add(entry);
            return entry;
        }

        public void AddEntry(TownCrierEntry entry) => Entries.Add(entry);

        public void RemoveEntry(TownCrierEntry entry) => Entries.Remove(entry);
    }
}

namespace Server.Services.TownCryer
{
    public class TownCryerNewsEntry
    {
        public TownCryerNewsEntry(string title, string body, int picture, Type quest, string url)
        {
            Console.WriteLine($"[news] {title}: {body}");
        }
    }

    public static class TownCryerSystem
    {
        public static bool Enabled = true;
        public static int MaxNewsEntries = 2;
        public static List<TownCryerNewsEntry> NewsEntries = new List<TownCryerNewsEntry>();
    }
}
